from asd_pd_assets.cli.main import main

if __name__ == "__main__":
    main()
