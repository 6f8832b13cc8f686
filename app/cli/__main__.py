from app.cli.main import league

league(prog_name="league")
