from glmdiag.models.svm.core import _jit


def test_a_function_with_nowhere_to_cache_is_compiled_all_the_same():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # numba finds no cache folder for code without a file
    assert _jit.entry(namespace["double"])(2.0) == 4.0


def test_the_notice_is_given_once_and_only_for_the_solver(monkeypatch, capsys):
    from numba.core import event

    notice = _jit._CompileNotice()
    monkeypatch.setattr(_jit._CompileNotice, "given", True)  # silences the one that is always listening
    notice.given = False

    def compile_in(module):
        namespace = {"__name__": module}
        exec("def same(x): return x", namespace)
        with event.install_listener("numba:compile", notice):
            _jit.entry(namespace["same"])(1)
        return capsys.readouterr().err

    assert compile_in(__name__) == ""
    assert "compiling" in compile_in(_jit.__name__)
    assert compile_in(_jit.__name__) == ""
