create table findings (
  id integer primary key,
  exchange_id integer not null references exchanges (id),
  layer integer not null,
  code text not null,
  severity text not null,
  -- Findings with one code and one cause are repeats of one fault.
  cause text not null default '',
  inferred integer not null default 0,
  evidence text not null,
  fix text not null
);
create index findings_by_exchange on findings (exchange_id);
create index findings_by_code on findings (code, exchange_id);

-- Each distinct way in which a llama-server was found running. `context` is that of one slot.
create table snapshots (
  id integer primary key,
  model_file text,
  template_hash text,
  context integer,
  slots integer,
  build text,
  supports_tools integer
);

-- What probes gave at the time of an exchange. An exchange that was not probed has no row.
create table probes (
  exchange_id integer primary key references exchanges (id),
  snapshot_id integer not null references snapshots (id),
  same_prompt_without_tools integer,
  tokens_with_tools integer,
  tokens_without_tools integer,
  system_tokens integer,
  training_context integer
);
