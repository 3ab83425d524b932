"""Ways of running the command line in this process."""

import pytest

from regraft.cli import main


@pytest.fixture
def invoke(capfd):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capfd.readouterr()

    return call


@pytest.fixture
def output(invoke):
    def call(*arguments):
        status, out, err = invoke(*arguments)
        assert status == 0, err
        return out

    return call


@pytest.fixture
def error(invoke):
    def call(*arguments):
        status, out, err = invoke(*arguments)
        assert (status, out) == (1, "")
        assert err.startswith("error: ") and "Traceback" not in err
        return err

    return call
