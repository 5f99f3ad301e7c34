"""`python -m culmen`."""

from culmen.cli import main

if __name__ == "__main__":
    main()
