from jaxreg.cli.app import app

app(prog_name="jaxreg")
