from holdgate.infra.cli.main import main

main()
