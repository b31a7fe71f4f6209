{#
  Publishes a build on Snowflake or PostgreSQL. Copy this file into your project's macros.

  With the target schema `rc` and `dest_schema: prod`, it exchanges `rc` with `prod`, `rc_marts` with
  `prod_marts`, and so on for every such schema that holds a model or a seed.

  Swapping twice would bring the old data back. So each build is first marked with EDU_DBT_BUILD_ID, which
  RunDbtDag sets, and a schema that is already published under that mark is left alone.
#}
{% macro swap_schemas(dest_schema) %}
  {% set build_id = env_var('EDU_DBT_BUILD_ID', '') or invocation_id %}
  {% if target.type not in ('snowflake', 'postgres') %}
    {% do exceptions.raise_compiler_error('swap_schemas works on Snowflake and PostgreSQL, not on ' ~ target.type) %}
  {% elif not modules.re.fullmatch('\\w+', dest_schema | string) or not modules.re.fullmatch('[\\w-]+', build_id) %}
    {% do exceptions.raise_compiler_error('dest_schema and the build id may hold only letters, digits and _') %}
  {% elif dest_schema | lower == target.schema | lower %}
    {% do exceptions.raise_compiler_error('dest_schema must differ from the target schema, ' ~ target.schema) %}
  {% endif %}

  {% set places = [] %}
  {% for node in graph.nodes.values()
       if node.resource_type in ('model', 'seed') and node.config.materialized != 'ephemeral'
       and (node.schema ~ '_').lower().startswith(target.schema.lower() ~ '_') %}
    {% do places.append((node.database, node.schema)) %}
  {% endfor %}
  {% if not places %}
    {% do exceptions.raise_compiler_error('No model is built in ' ~ target.schema ~ ', so there is nothing to swap') %}
  {% endif %}

  {% set statements = [] %}
  {% for database, schema in places | unique | sort %}
    {% set published = dest_schema ~ schema[target.schema | length:] %}
    {% set built_mark = api.Relation.create(database, schema, 'edu_published_build') %}
    {% set live_mark = api.Relation.create(database, published, 'edu_published_build') %}
    {% if adapter.get_relation(database, published, live_mark.identifier)
          and run_query("select 1 from " ~ live_mark ~ " where build_id = 'build " ~ build_id ~ "'") | length %}
      {% do log(published ~ ' already holds this build', info=true) %}
    {% else %}
      {% set built = built_mark.without_identifier().include(database=target.type == 'snowflake') %}
      {% set live = live_mark.without_identifier().include(database=target.type == 'snowflake') %}
      {% do log('Swapping ' ~ schema ~ ' with ' ~ published, info=true) %}
      {% do statements.extend([
        'create schema if not exists ' ~ live,
        'drop table if exists ' ~ built_mark,
        'create table ' ~ built_mark ~ " as select 'build " ~ build_id ~ "' as build_id",
      ]) %}
      {% if target.type == 'snowflake' %}
        {% do statements.append('alter schema ' ~ built ~ ' swap with ' ~ live) %}
      {% else %}
        {% do statements.extend([
          'alter schema ' ~ live ~ ' rename to edu_swapping',
          'alter schema ' ~ built ~ ' rename to ' ~ live,
          'alter schema edu_swapping rename to ' ~ built,
        ]) %}
      {% endif %}
    {% endif %}
  {% endfor %}

  {# PostgreSQL publishes all schemas in one transaction. Snowflake commits each swap on its own. #}
  {% if statements %}
    {% call statement('swap_schemas', auto_begin=true) %}{{ statements | join(';\n') }}{% endcall %}
    {% do adapter.commit() %}
  {% endif %}
{% endmacro %}
