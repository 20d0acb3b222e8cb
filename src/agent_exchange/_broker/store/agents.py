"""Names and their launches."""

from agent_exchange._broker.rows import NOTICES_ID, Agent, Launch

from .database import Database


class AgentTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, agent_id: int) -> Agent:
        agent = self._db.kept_row(Agent, "agents WHERE id = ?", agent_id)
        assert agent  # none is ever deleted
        return agent

    def named(self, name: str) -> Agent | None:
        return self._db.kept_row(Agent, "agents WHERE name = ? AND NOT forgotten", name.lower())

    def ever_named(self, name: str) -> list[Agent]:
        return self._db.rows(Agent, "agents WHERE name = ?", name)

    def enrolled(self) -> list[Agent]:
        return self._db.rows(Agent, "agents WHERE id > ? AND NOT forgotten ORDER BY name", NOTICES_ID)

    def add(self, name: str, harness: str) -> Agent:
        return self.get(
            self._db.run("INSERT INTO agents (name, harness) VALUES (?, ?)", (name, harness)).lastrowid or 0
        )

    def save(self, agent: Agent) -> None:
        self._db.kept.clear()
        self._db.run(
            "UPDATE agents SET (harness, workspace, conversation, policy, pulls, epoch, forgotten)"
            " = (?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
            (
                *(agent.harness, agent.workspace, agent.conversation, agent.policy),
                *(agent.pulls, agent.epoch, agent.forgotten, agent.id),
            ),
        )

    def launch(self, agent_id: int) -> Launch | None:
        return self._db.kept_row(Launch, "launches WHERE agent = ?", agent_id)

    def launch_with(self, token_hash: str) -> Launch | None:
        return self._db.row(Launch, "launches WHERE token_hash = ?", token_hash)

    def launched_ids(self) -> list[int]:
        return [agent_id for (agent_id,) in self._db.run("SELECT agent FROM launches")]

    def save_launch(self, launch: Launch) -> None:
        self._db.kept.clear()
        self._db.put("launches", launch)

    def delete_launch(self, agent_id: int) -> None:
        self._db.kept.clear()
        self._db.run("DELETE FROM launches WHERE agent = ?", (agent_id,))
