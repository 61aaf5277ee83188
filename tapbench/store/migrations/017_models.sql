-- The list of sessions finds a model's conversations without reading a year's exchanges. Both names are one key, so
-- that a query can step from each distinct key to the next.
create index exchanges_by_models
on exchanges (ifnull(model, '') || char(10) || ifnull(served_model, ''), conversation_id)
where conversation_id is not null;

-- The report finds the model that served each trial without reading its exchanges.
create index exchanges_serving_trial on exchanges (trial_id, request_bytes, origin, served_model)
where trial_id is not null and served_model is not null;
