import pytest

from cpmamba.io.atomic import atomic_output, check_output


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


def test_a_file_appears_only_on_success(tmp_path):
    with atomic_output(tmp_path / "new" / "a.txt") as draft:
        draft.write_text("whole")
        assert draft.name == "a.txt" and not (tmp_path / "new" / "a.txt").exists()
    assert contents(tmp_path) == {"new": None, "new/a.txt": "whole"}


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_keeps_the_old_file_and_leaves_nothing(tmp_path, failure):
    (tmp_path / "a").write_text("old")
    with pytest.raises(failure), atomic_output(tmp_path / "a", overwrite=True) as draft:
        draft.write_text("half")
        raise failure
    assert contents(tmp_path) == {"a": "old"}


def test_an_existing_target_is_refused_up_front(tmp_path):
    check_output(tmp_path)  # an empty folder is free
    (tmp_path / "a").write_text("old")
    for target in (tmp_path, tmp_path / "a"):
        with pytest.raises(ValueError, match="--overwrite"), atomic_output(target):
            pytest.fail("the work began")
    with pytest.raises(ValueError, match="not a writable folder"):
        check_output(tmp_path / "a" / "b")


def test_a_target_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(ValueError, match="exists"), atomic_output(tmp_path / "a") as draft:
        draft.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert contents(tmp_path) == {"a": "theirs"}


def test_overwriting_a_folder_keeps_other_files(tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "result").write_text("old")
    with atomic_output(tmp_path, overwrite=True) as draft:
        draft.mkdir()
        (draft / "result").write_text("new")
    assert contents(tmp_path) == {"notes": "mine", "result": "new"}


def test_a_second_writer_is_refused_and_spoils_nothing(tmp_path):
    with atomic_output(tmp_path / "a") as draft:
        draft.write_text("first")
        with pytest.raises(ValueError, match="another job"), atomic_output(tmp_path / "a"):
            pytest.fail("the work began")
    assert contents(tmp_path) == {"a": "first"}


def test_a_draft_resumes_only_with_its_own_settings(tmp_path):
    def add(text, settings, overwrite=False):
        with atomic_output(tmp_path / "a", overwrite, resume=settings) as draft:
            with draft.open("a") as file:
                file.write(text)
            if text != "end":
                raise KeyboardInterrupt

    for text, settings, overwrite in [("lost ", {"x": 1}, False), ("kept ", {"x": (2,)}, True)]:
        with pytest.raises(KeyboardInterrupt):
            add(text, settings, overwrite)
    with pytest.raises(ValueError, match=r"its x is \[2\], not None"):
        add("end", {})
    add("end", {"x": (2,)})
    assert contents(tmp_path) == {"a": "kept end"}


def test_a_file_never_replaces_a_folder(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="in the way"), atomic_output(tmp_path, True) as draft:
        draft.write_text("file")
    assert contents(tmp_path) == {"notes": "mine"}
