-- Who has been shown a trial's answer without its name. It matters only while the run can go on, so it is not exported.
create table viewings (
  trial_id integer not null references trials (id),
  rater text not null,
  primary key (trial_id, rater)
) without rowid;

-- Someone who saw the other answers first can tell which one is new, and so whose it is.
create trigger reveal_late_answer after update of status on trials
when new.status = 'done' and old.status != 'done' begin
  insert or ignore into reveals (trial_id, rater, revealed_at)
  select distinct new.id, v.rater, coalesce(new.ended_at, new.started_at)
  from trials t cross join viewings v on v.trial_id = t.id
  where t.run_id = new.run_id and t.task = new.task and t.repeat = new.repeat and t.id != new.id;
end;

create trigger drop_viewings after delete on trials begin
  delete from viewings where trial_id = old.id;
end;

-- A note may stand without a score. SQLite cannot drop `not null` from a column, so the table is made again.
create temp table earlier_scores as select * from scores;
drop table scores;
create table scores (
  id integer primary key,
  trial_id integer references trials (id),
  exchange_id integer references exchanges (id),
  dimension text not null,
  score real,
  rater text not null,
  blind integer not null,
  rated_at text not null,
  note text,
  check ((trial_id is null) != (exchange_id is null))
);
insert into scores select * from earlier_scores;
drop table earlier_scores;
create unique index scores_by_trial on scores (trial_id, dimension, rater) where trial_id is not null;
create unique index scores_by_exchange on scores (exchange_id, dimension, rater) where exchange_id is not null;
