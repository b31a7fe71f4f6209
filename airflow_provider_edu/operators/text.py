"""An operator base whose templates give text, even in a DAG with native templates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context


class TextOperator(BaseOperator):
    """Keeps a tenant code such as ``255901`` text, unless the task itself asks for native templates."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.render_template_as_native_obj is None:
            self.render_template_as_native_obj = False

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        """Render in the task's own environment: a worker passes the DAG's, and can't join its numbers."""
        if isinstance(content, str):
            jinja_env = self.get_template_env()
        return super().render_template(content, context, jinja_env, seen_oids)
