import threadpoolctl

from gpubn._threads import one_blas_thread


def test_blas_gets_its_threads_back_when_works_end_out_of_turn():
    def n_threads():
        pools = threadpoolctl.threadpool_info()
        return sorted(x["num_threads"] for x in pools if x["user_api"] == "blas")

    with threadpoolctl.threadpool_limits(2, "blas"):
        before, first, second = n_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = n_threads()
        second.__exit__(None, None, None)
        assert during[:1] in ([], [1])
        assert n_threads() == before
