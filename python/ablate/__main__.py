from ablate._command import main

main()
