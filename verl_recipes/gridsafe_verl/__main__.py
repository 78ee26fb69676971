from gridsafe_verl.main import main

main()
