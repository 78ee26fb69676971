"""A process for each core. With one thread each, a result does not depend on how many there are."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch


def worker_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(torch.get_num_threads(), get_context("spawn"), torch.set_num_threads, (1,))
