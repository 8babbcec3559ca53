"""What `pip install` builds."""

import subprocess
import sys
import zipfile
from pathlib import Path


def test_a_wheel_built_from_the_sdist_is_whole(tmp_path):
    project = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, project], check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"weir/py.typed", "weir/v1/workers_pb2.py", "weir/v1/workers_pb2.pyi"} <= names
    script = f"import sys; sys.path.insert(0, {str(wheel)!r}); import weir; print(weir.__file__)"
    assert str(wheel) in subprocess.check_output([sys.executable, "-c", script], text=True)
