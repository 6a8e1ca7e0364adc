from support.processes import in_new_python


def test_ctrl_c_during_a_fork_ends_the_child_without_a_traceback():
    output = in_new_python("""
        import os, signal
        from braze.driver.isolation import ProcessDied, isolated

        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.register_at_fork(after_in_child=lambda: signal.raise_signal(signal.SIGINT))
        try:
            isolated(lambda: 7)
        except ProcessDied as error:
            print(error)
    """)
    assert output.strip() == "the process dies with SIGINT"
