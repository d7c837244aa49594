import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "tools/benchmarks/kill_and_resume.py"


def test_runs_killed_at_random_moments_resume_exactly():
    """SIGTERM and SIGKILL, on one rank and on two."""
    done = subprocess.run([sys.executable, SCRIPT, "--runs", "4", "--seed", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 of 4 runs resumed exactly" in done.stdout
