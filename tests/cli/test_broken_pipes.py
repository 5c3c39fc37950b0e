import os
import subprocess
import sys


def test_only_a_closed_standard_output_ends_a_command_in_silence(cli, monkeypatch):
    def run(flags):
        raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr("loan_analytics.cli.commands.export.run", run)
    arguments = ["export", "a.model", "--out", "a.sql"]
    status, _, errors = cli(*arguments)
    assert status == 1 and "Broken pipe" in errors

    script = "from loan_analytics.cli import main; from loan_analytics.cli.commands import export\n"
    script += f"export.run = lambda flags: 'text'; raise SystemExit(main({arguments}))"
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([sys.executable, "-c", script], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (1, b"")
