import os
import subprocess
import sys


def test_only_a_closed_standard_output_ends_a_command_in_silence(cli, monkeypatch):
    def run(*arguments, **options):
        raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr("loan_analytics.modelfile.saving.load_for_scoring", run)
    arguments = ["export", "a.model", "--out", "a.sql"]
    status, _, errors = cli(*arguments)
    assert status == 1 and "Broken pipe" in errors

    script = "from loan_analytics.cli import main, commands; known = commands.COMMANDS\n"
    script += "known['export'] = known['export']._replace(run=lambda *given: 'text')\n"
    script += f"raise SystemExit(main({arguments}))"
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([sys.executable, "-c", script], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (1, b"")
