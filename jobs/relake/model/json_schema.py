"""The job file as JSON Schema: what may be typed, which is more than the model holds."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from relake.model.job import Job

VARIABLE = {"type": "string", "pattern": r"\$\{"}


class AsTyped(GenerateJsonSchema):
    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        """One value may stand for a list of one."""
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed["items"], listed]}

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        """relake reads `1` and `true` as text, but an editor's YAML parser does not."""
        text = super().str_schema(schema)
        if "pattern" in text:
            return {"anyOf": [text, VARIABLE]}
        return {**text, "type": ["string", "number", "boolean"]}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [{"type": "boolean"}, VARIABLE]}

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        choices = super().literal_schema(schema)
        return {"anyOf": [choices, VARIABLE]} if "enum" in choices else choices

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """A default as the model holds it, such as P30D, is not always one that may be typed."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def job_schema() -> dict[str, Any]:
    return {"$schema": AsTyped.schema_dialect, **Job.model_json_schema(schema_generator=AsTyped)}
