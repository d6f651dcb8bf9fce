from cfsim_core.cli import main

raise SystemExit(main())
