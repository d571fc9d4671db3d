"""Processes that run a test's cases, so that one which crashes or hangs fails alone."""

import multiprocessing
import traceback
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

PATIENCE_SECONDS = 60


class Lost(Exception):
    """The case's process is gone."""


def serve(pipe):
    """An exception ends the process, since its GPU context may be ruined."""
    while True:
        function, arguments = pipe.recv()
        try:
            pipe.send(function(*arguments))
        except Exception:
            pipe.send(Lost(traceback.format_exc(limit=-1).strip()))
            return


class Worker:
    def __init__(self, context):
        self.context, self.process, self.pipe = context, None, None

    def call(self, function, *arguments):
        """Gives the function's result, or a Lost."""
        if self.process is None:
            self.pipe, theirs = self.context.Pipe()
            self.process = self.context.Process(target=serve, args=[theirs], daemon=True)
            self.process.start()
            theirs.close()
        try:
            self.pipe.send((function, arguments))
            is_ready = self.pipe.poll(PATIENCE_SECONDS)
            answer = self.pipe.recv() if is_ready else Lost(f"no end in {PATIENCE_SECONDS} s")
        except (EOFError, OSError):
            self.process.join()
            answer = Lost(f"its process ended with status {self.process.exitcode}")
        if isinstance(answer, Lost):
            self.stop()
        return answer

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None


class Workers:
    """They are forked from a process that has imported `modules`, and has never used a GPU."""

    def __init__(self, count, modules):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(modules)
        self.workers = [Worker(context) for _ in range(count)]
        self.idle = SimpleQueue()
        for worker in self.workers:
            self.idle.put(worker)

    def call(self, function, *arguments):
        """As Worker.call does, on one that is idle."""
        worker = self.idle.get()
        try:
            return worker.call(function, *arguments)
        finally:
            self.idle.put(worker)

    def map(self, function, cases):
        """`function` runs here, on a thread for each worker, and hands its work to `call`."""
        with ThreadPoolExecutor(len(self.workers)) as threads:
            return list(threads.map(function, cases))

    def stop(self):
        for worker in self.workers:
            worker.stop()
