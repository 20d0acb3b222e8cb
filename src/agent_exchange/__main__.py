from agent_exchange._cli import main

raise SystemExit(main())
