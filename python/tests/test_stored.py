"""The fixtures stand for files that users hold, so a test that fails must not be mended in them."""

import hashlib


def test_no_model_file_or_pickle_among_the_fixtures_has_changed(root):
    fixtures = root / "tests/fixtures"
    files = [*fixtures.glob("models/v*/*"), *fixtures.glob("pickles/v*/*")]
    found = {
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(fixtures).as_posix()}"
        for file in files
    }
    assert found == set((fixtures / "stored.sha256").read_text().splitlines())
