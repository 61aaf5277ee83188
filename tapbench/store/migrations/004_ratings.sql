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

-- A plain score from 1 to 5 has the dimension `overall`.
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
