"""The jobs of members' checkers, and the facts that they have found."""

import json

from agent_exchange._protocol.messages import Message
from agent_exchange._protocol.work import Work

from .database import Database
from .rows import Job


class WorkTable:
    def __init__(self, database: Database) -> None:
        self._db = database
        # Under None: all jobs by agent. There are few, and each change of an agent asks for its own.
        self._jobs: dict[None, dict[int, list[Job]]] = database.new_cache()

    def jobs(self) -> dict[int, list[Job]]:
        """An agent's setup comes first, and then its answers in order."""
        if None not in self._jobs:
            found: dict[int, list[Job]] = {}
            for job in self._db.rows(Job, "jobs ORDER BY request IS NOT NULL, id"):
                found.setdefault(job.agent, []).append(job)
            self._jobs[None] = found
        return self._jobs[None]

    def jobs_of(self, agent_id: int) -> list[Job]:
        return self.jobs().get(agent_id, [])

    def next_job(self, agent_id: int) -> Job | None:
        return next(iter(self.jobs_of(agent_id)), None)

    def has_answer_to(self, request: Message) -> bool:
        return any(job.request == request.id for job in self.jobs_of(request.recipient))

    def save(self, job: Job) -> None:
        self._jobs.clear()
        self._db.put("jobs", job)

    def delete(self, job: Job) -> None:
        self._jobs.clear()
        self._db.run("DELETE FROM jobs WHERE id = ?", (job.id,))

    def facts(self, message: Message) -> Work | None:
        stored = self._db.value("SELECT work FROM facts WHERE seq = ?", message.seq)
        return json.loads(stored) if stored else None

    def add_facts(self, message: Message, work: Work) -> None:
        self._db.run("REPLACE INTO facts VALUES (?, ?)", (message.seq, json.dumps(work)))
