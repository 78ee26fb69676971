from gridsafe_verl.launch import main

main()
