"""What a demo consists of, and how it is set up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from demos import command, database
from demos.broker import Broker, Json
from demos.command import DemoError, address, variable


@dataclass(frozen=True)
class Demo:
    title: str
    page: str
    pipeline_id: str
    default_model: str
    #: The provider's name that no one else would choose.
    provider: str
    #: Given the id of the connection.
    tools: Callable[[str], list[Json]]
    #: The fields besides its id and description, given the provider and the model.
    pipeline: Callable[[str, str], Json]
    #: A name that the provider gets instead, unless someone else's has it.
    preferred_provider: str | None = None

    def description(self, provider: str) -> str:
        """A provider cannot be marked as a demo's, so its pipeline's description names it."""
        return f"The {self.title} demo. It owns the AI provider {provider}."

    def own_providers(self, broker: Broker) -> list[str]:
        """The names that are the demo's to replace or delete, the one in use first."""
        pipeline = broker.plugin.find(f"/pipelines/{self.pipeline_id}") or {}
        preferred = self.preferred_provider
        if preferred and pipeline.get("desc") == self.description(preferred):
            return [preferred, self.provider]
        return [self.provider]

    def choose_provider(self, broker: Broker) -> str:
        preferred = self.preferred_provider
        if preferred and broker.core.find(f"/ai/providers/{preferred}") is None:
            return preferred
        return self.own_providers(broker)[0]

    def set_up(self) -> None:
        if not variable("OPENAI_API_KEY"):
            raise DemoError(
                "OPENAI_API_KEY is not set. Export the key of an OpenAI-compatible API and, "
                "unless that is OpenAI's own, OPENAI_BASE_URL and OPENAI_MODEL."
            )
        access = {
            "type": "openai",
            "api_key": variable("OPENAI_API_KEY"),
            "base_url": address("OPENAI_BASE_URL"),
        }
        model = variable("OPENAI_MODEL") or self.default_model
        config = database.config_from_environment()
        broker = Broker()
        provider = self.choose_provider(broker)
        connection = database.choose_connection(broker.plugin)
        database.create_table(broker.plugin, config)

        tools = self.tools(connection)
        names = {"pipeline_id": self.pipeline_id, "desc": self.description(provider)}
        definitions = {
            "connections": [database.connection(connection, config)],
            "tools": tools,
            "pipelines": [names | self.pipeline(provider, model)],
        }
        # The pipeline comes first, so that a provider is never there without its owner.
        broker.plugin.request("POST", "/import", definitions)
        if broker.core.find(f"/ai/providers/{provider}") is None:
            broker.core.request("POST", "/ai/providers", {"name": provider} | access)
        else:
            broker.core.request("PUT", f"/ai/providers/{provider}", access)

        print(
            f"Provider    {provider}, with the model {model}",
            f"Connection  {connection}, to {config['server']}",
            f"Table       {database.TABLE}",
            f"Tools       {', '.join(tool['id'] for tool in tools)}",
            f"Pipeline    {self.pipeline_id}",
            f"\nThe {self.title} is ready. Log in to the dashboard, then open",
            f"{broker.plugin.url}{self.page}",
            sep="\n",
        )

    def run_as_script(self) -> None:
        defaults = {"OPENAI_API_KEY": "(required)", "OPENAI_MODEL": self.default_model}
        description = f"Sets up the {self.title} demo, or brings it up to date."
        command.run(description, self.set_up, command.DEFAULTS | defaults)
