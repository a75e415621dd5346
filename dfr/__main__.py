"""`python -m dfr`."""

from dfr.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
