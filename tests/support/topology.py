"""A league as it runs in production: each role in processes of its own, on PostgreSQL and Redis."""

from contextlib import ExitStack

from tests.support.server import Server, wait_for


class Topology:
    """`engines[0]` and `jobs[0]` lead at first. Every process shares one data folder, and so one secret."""

    def __init__(self, folder, env, *arguments, apis=2, engines=2, jobs=1, server=Server):
        def servers(role, how_many):
            return [server(folder, env, "--role", role, *arguments) for _ in range(how_many)]

        self.apis, self.engines, self.jobs = servers("api", apis), servers("engine", engines), servers("jobs", jobs)
        self.everything = [*self.engines, *self.apis, *self.jobs]
        self._stack = ExitStack()

    def __enter__(self):
        with self._stack as stack:
            for server in self.everything:
                stack.push(server)
            self.engines[0].start()
            for server in self.everything[1:]:
                server.start(until="alive")
            for api in self.apis:
                api.wait_trading()
            wait_for(lambda: not self.jobs or leads(self.jobs[0], "jobs"), "the jobs to start")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


def leads(server, duty):
    return f'league_leading{{duty="{duty}"}} 1.0' in server.http.get("/metrics").text
