from safe_po.cli import main

raise SystemExit(main())
