from dropscore.cli.main import main

main()
