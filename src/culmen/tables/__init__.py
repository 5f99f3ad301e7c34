"""Arrays, frames and files in; tables out. Input is checked and converted here, once."""
