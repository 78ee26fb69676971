from gridsafe_cli.main import main

main()
