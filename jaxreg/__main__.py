from jaxreg.cli.app import run

run()
