from lungate.plurals import counted


def test_only_one_is_singular():
    assert [counted(count, "film") for count in (0, 1, 2000)] == ["0 films", "1 film", "2,000 films"]
    assert [counted(count, "study", "studies") for count in (1, 2)] == ["1 study", "2 studies"]
