from cpmamba.cli import main

raise SystemExit(main())
