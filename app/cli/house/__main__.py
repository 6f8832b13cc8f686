from app.cli.house import house

house(prog_name="league-house")
