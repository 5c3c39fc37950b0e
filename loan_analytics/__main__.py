from loan_analytics.cli import main

raise SystemExit(main())
