"""`python -m keenflow`."""

from keenflow.cli import main

if __name__ == "__main__":
    main()
