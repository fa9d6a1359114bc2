from rcsim.cli import main

main()
