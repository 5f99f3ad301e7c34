"""The study in a browser. Forms become command lines, which a process of its own then runs."""
