"""`python -m bandwise` is the `bandwise` command."""

from bandwise.cli import main

raise SystemExit(main())
