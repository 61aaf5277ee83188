-- trial_a is the lower id, whichever side it was shown on. `choice` is a, b, tie or both-bad.
create table votes (
  id integer primary key,
  trial_a integer not null references trials (id),
  trial_b integer not null references trials (id),
  choice text not null check (choice in ('a', 'b', 'tie', 'both-bad')),
  rater text not null,
  blind integer not null,
  rated_at text not null,
  note text,
  check (trial_a < trial_b),
  unique (trial_a, trial_b, rater)
);
create index votes_by_trial_b on votes (trial_b);

-- Scores run from 1 to 5, and a plain one has the dimension `overall`. A rubric adds its `mark`, out of 100.
create table scores (
  id integer primary key,
  trial_id integer references trials (id),
  exchange_id integer references exchanges (id),
  dimension text not null,
  score real not null,
  rater text not null,
  blind integer not null,
  rated_at text not null,
  note text,
  check ((trial_id is null) != (exchange_id is null))
);
create unique index scores_by_trial on scores (trial_id, dimension, rater) where trial_id is not null;
create unique index scores_by_exchange on scores (exchange_id, dimension, rater) where exchange_id is not null;

-- Who has been shown which contender gave a trial's answer. Their later ratings of it are not blind.
create table reveals (
  trial_id integer not null references trials (id),
  rater text not null,
  revealed_at text not null,
  primary key (trial_id, rater)
) without rowid;

-- What the Telegram bot has taken in. An update that it had yet to confirm when it stopped is delivered again.
-- For a prompt, `run_id` is set until the chat has been answered.
create table telegram_updates (
  id integer primary key,
  chat_id integer not null,
  update_id integer not null,
  received_at text not null,
  run_id integer references runs (id) on delete set null,
  unique (chat_id, update_id)
);
