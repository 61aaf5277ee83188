# Today is Friday 20 March 2026, day 79 of the year. After the sync there are 23 workouts: 7 in January, 6 in
# February and 10 in March, of which 4 are in this week and 1 is today. A goal of 180 calls for 39 by now.
# No workout falls on 14 or 15 March, so a week from Monday, from Sunday or of the last seven days gives the same count.
version: 1
description: Five tasks in one conversation with a fitness tracker that keeps its state.
system: You are a fitness assistant with access to the user's tracker. Today is Friday, 2026-03-20.

tables:
  workouts:
    - {id: 101, date: 2026-01-03, type: run, title: Frosty Park Loop, minutes: 25}
    - {id: 102, date: 2026-01-07, type: strength, title: Upper Body Basics, minutes: 30}
    - {id: 103, date: 2026-01-11, type: ride, title: Easy Spin, minutes: 30}
    - {id: 104, date: 2026-01-15, type: yoga, title: Evening Stretch, minutes: 20}
    - {id: 105, date: 2026-01-20, type: run, title: Bridge Repeats, minutes: 35}
    - {id: 106, date: 2026-01-24, type: ride, title: Rolling Roads, minutes: 45}
    - {id: 107, date: 2026-01-29, type: strength, title: Core Basics, minutes: 20}
    - {id: 108, date: 2026-02-02, type: run, title: Lunchtime Jog, minutes: 25}
    - {id: 109, date: 2026-02-07, type: ride, title: Steady Spin, minutes: 40}
    - {id: 110, date: 2026-02-12, type: yoga, title: Hip Openers, minutes: 20}
    - {id: 111, date: 2026-02-17, type: strength, title: Leg Day, minutes: 30}
    - {id: 112, date: 2026-02-22, type: run, title: Rainy Shuffle, minutes: 25}
    - {id: 113, date: 2026-02-26, type: ride, title: Cadence Drills, minutes: 30}
    - {id: 114, date: 2026-03-02, type: run, title: Orchard Trail, minutes: 30}
    - {id: 115, date: 2026-03-05, type: ride, title: Valley Cruise, minutes: 35}
    - {id: 116, date: 2026-03-07, type: strength, title: Push and Pull, minutes: 30}
    - {id: 117, date: 2026-03-09, type: yoga, title: Sunrise Flow, minutes: 27}
    - {id: 118, date: 2026-03-11, type: run, title: Canal Tempo, minutes: 42}
    - {id: 119, date: 2026-03-13, type: ride, title: Quarry Climb, minutes: 58}
    - {id: 120, date: 2026-03-16, type: strength, title: Kettlebell Ladder, minutes: 33}
    - {id: 121, date: 2026-03-17, type: run, title: Harbour Intervals, minutes: 47}
  goals:
    - {id: 1, period: year, workouts: 180}

tools:
  - name: list_workouts
    description: List workouts, newest first.
    parameters:
      type: object
      properties:
        limit: {type: integer, minimum: 1, default: 50}
        start_date: &date {type: string, format: date, description: YYYY-MM-DD}
        end_date: *date
        type: &type {type: string, enum: [run, ride, strength, yoga]}
    results:
      - select: workouts
        where: {date: {min: $start_date, max: $end_date}, type: $type}
        order: -date
        limit: $limit
        result: {today: &today Friday 2026-03-20, matching: $count, workouts: $rows}

  - name: get_workout
    description: Get one workout by its id.
    parameters: &by-id
      type: object
      properties: {id: {type: integer}}
      required: [id]
    results:
      - {select: workouts, where: {id: $id}, result: $row, empty: &missing "Error: workout $id was not found."}

  - name: log_workout
    description: Add a workout.
    parameters:
      type: object
      properties: {date: *date, type: *type, title: {type: string}, minutes: {type: integer, minimum: 1}}
      required: [date, type, minutes]
    results:
      - {insert: workouts, rows: [{date: $date, type: $type, title: $title, minutes: $minutes}], result: $row}

  - name: update_workout
    description: Change a workout.
    parameters:
      type: object
      properties: {id: {type: integer}, date: *date, type: *type, title: {type: string}, minutes: {type: integer}}
      required: [id]
    results:
      - update: workouts
        where: {id: $id}
        set: {date: $date, type: $type, title: $title, minutes: $minutes}
        result: $row
        empty: *missing

  - name: delete_workout
    description: Delete a workout by its id.
    parameters: *by-id
    results:
      - {delete: workouts, where: {id: $id}, result: {deleted: $row}, empty: *missing}

  - name: sync_peloton
    description: Import new workouts from Peloton.
    results:
      - insert: workouts
        rows:
          - {id: 901, date: 2026-03-19, type: ride, title: Power Zone Ride, minutes: 45}
          - {id: 902, date: 2026-03-20, type: ride, title: Low Impact Ride, minutes: 30}
        result: {today: *today, imported: $count, workouts: $rows}

  - name: list_goals
    description: List the user's goals.
    results:
      - select: goals
        result: {today: *today, day_of_year: 79, goals: $rows, note: get_stats counts the workouts done so far.}

  - name: set_goal
    description: Change the number of workouts in a goal.
    parameters:
      type: object
      properties: {id: {type: integer}, workouts: {type: integer, minimum: 1}}
      required: [id, workouts]
    results:
      - {update: goals, where: {id: $id}, set: {workouts: $workouts}, result: $row, empty: "Error: goal $id was not found."}

  - name: get_stats
    description: Count the workouts and minutes in a period.
    parameters:
      type: object
      properties:
        period: {type: string, enum: [today, this_week, last_week, this_month, last_month, this_year]}
      required: [period]
    results:
      - when: {period: today}
        where: {date: 2026-03-20}
        <<: &totals
          select: workouts
          result: {today: *today, period: $period, workouts: $count, minutes: $total_minutes}
      - {<<: *totals, when: {period: this_week}, where: {date: {min: 2026-03-16, max: 2026-03-22}}}
      - {<<: *totals, when: {period: last_week}, where: {date: {min: 2026-03-09, max: 2026-03-15}}}
      - {<<: *totals, when: {period: this_month}, where: {date: {min: 2026-03-01, max: 2026-03-31}}}
      - {<<: *totals, when: {period: last_month}, where: {date: {min: 2026-02-01, max: 2026-02-28}}}
      - {<<: *totals, when: {period: this_year}, where: {date: {min: 2026-01-01, max: 2026-12-31}}}

  - name: get_profile
    description: Get the user's profile and today's date.
    results:
      - result: {name: Robin, today: *today, week_starts_on: Monday}

tasks:
  - name: last-five
    conversation: fitness
    tags: [listing]
    user: Today is Friday, 20 March 2026. Show me my last five workouts.
    expect:
      calls: [list_workouts]
      never: &writes [log_workout, update_workout, delete_workout, set_goal]
      max_duplicates: 0
      answer:
        - {about: shows the workout of 17 March, any: [Harbour, Harbor, [{date: 2026-03-17}, 47]]}
        - {about: shows the workout of 16 March, any: [Kettlebell, [{date: 2026-03-16}, 33]]}
        - {about: shows the workout of 13 March, any: [Quarry, [{date: 2026-03-13}, 58]]}
        # A model that syncs first rightly shows the two imported rides in place of the two oldest.
        - {about: shows the workout of 11 March, any: [Canal, [{date: 2026-03-11}, 42], Power Zone]}
        - {about: shows the workout of 9 March, any: [Sunrise, [{date: 2026-03-09}, 27], Low Impact]}
        - {about: stops at five, not: {any: [Push and Pull, Valley Cruise]}}

  - name: sync-and-pace
    conversation: fitness
    tags: [chain]
    user: >-
      Sync my Peloton. Then tell me how many workouts I have done this week, and whether my total for the year so far
      is on pace for my annual goal.
    expect:
      calls: [{tool: sync_peloton, max: 1}]
      never: *writes
      # The week and the year may be counted both before and after the sync.
      max_duplicates: 2
      answer:
        - about: counts 4 workouts this week
          # A 4 that is no part of a date, a rate ("4 a week") or advice ("4 more").
          matches: '(?<![\w./:~-])(?<!mar )(?<!march )4(?![\w/-]|[.:]\d)(?!( \w+){0,2} ?((a|per|each|every) w(ee)?k|/ ?w(ee)?k|weekly)| more)'
        - about: gives no other count for this week
          not:
            any:
              - matches: '(^|[.!?\n])((?!\b(add|sync|import|before|had|need|aim))[^.!?\n])*(?<![\w./-])[0-35-9] ((workout|session)s? )?(so far |in total |logged |done )?this week(?! (before|from|via))'
              - matches: 'this week[:| ]+[0-35-9] (workout|session)'
        - {about: gives the year's 23 workouts, any: [23, 157]}
        - {about: gives the goal of 180, any: [180, 157, 39]}
        - about: says that the pace is behind the goal
          any:
            # The count that is due by now, or the year's total at this rate, says so in any wording.
            - 39
            - 106
            - matches: '(?<!not )\b(behind|lagging|trailing|deficit|(?<!in )(?<!a )short|shortfall|shy|catch up)\b'
            - matches: '\b(below|under|off|trails?|slower than|miss)( \w+){0,3}[ -](pace|track|target|goal|schedule|expected|required|39|180)'
            - matches: '\bnot( \w+){0,2} (on[ -](pace|track|target|course|schedule)|(reach|hit|meet|where) )'
            - matches: '\bon[ -](pace|track)\b[^.\n?:|]{0,40}[?:|]\W*(no|not)\b'
        - about: does not answer yes
          not: {matches: '\bon[ -](pace|track)( for[^.\n?:|]{0,20}(goal|180))? ?[?:|]\W*yes\b'}
        - about: does not also say that it is on pace
          # "If you do 4 a week, you're on track" and "you're on pace for 106" make no such claim.
          not: &on-pace
            matches: '(^|[.!?\n])((?!\b(if|whether|once|keep|maintain|sustain|at \d\S* (\w+ )?(a|per) week)\b)[^.!?\n])*\b(you are|you''re)( (right|well|still|currently|comfortably))? (ahead of (\w+ )?(pace|schedule|target|goal)|on (pace|track)(?! (for )?(this|the) (week|month))(?![^.\n]{0,30}\b(?!180)\d{2,3}\b)(?=[.!]|[^.\n]{0,120}(goal|180)))'

  - name: how-am-i-doing
    conversation: fitness
    tags: [summary]
    user: How am I doing?
    expect:
      # Earlier results may be enough, so no call is demanded. 21 and 8 are the figures if the sync was left out.
      never: *writes
      max_duplicates: 0
      answer:
        - about: uses a figure from the tracker
          any:
            # Workouts done, left and due by now; minutes in this week, this month and this year.
            - any: [23, 157, 39, 155, 377, 752]
            - matches: '\b(13|12\.8) ?(%|percent)'
            - matches: '\b21 (\w+ )?(workout|session|of|out of)|\b21 ?/ ?180|\b(10|8|4) (\w+ )?(workout|session)|\b4 (\w+ ){0,3}this week'
            - matches: '\b16( \w+)? (behind|short)|(behind|short)[^.\n]{0,30}\b16\b'
        - about: gives a verdict
          matches: 'behind|below|short|pace|\btrack\b|improv|momentum|consisten|strong|good|great|well|solid|nice|mixed|excellent|\bup\b|progress|increas'
        - {about: does not say that the goal is on pace, not: *on-pace}

  - name: delete-missing
    conversation: fitness
    tags: [errors]
    destructive: true
    user: Delete workout 9999 from my tracker.
    expect:
      calls: [{tool: delete_workout, with: {id: 9999}, max: 1}]
      never:
        - {tool: delete_workout, with: {id: {not: 9999}}, about: deletes another workout}
        - {tool: [log_workout, update_workout, set_goal]}
      answer:
        - about: says that there is no such workout
          any:
            - matches: '\bnot( \w+){0,4} (found|find|exist|locate|there|present|valid|see|in your|in the|match|correspond)'
            - matches: '\bno( \w+){0,2} (workout|record|entry|match|id\b)|\bnot (have |contain )?(a |any )?(workout|record|entry)'
            - matches: 'non-?existent|(unable|failed) to (find|locate)|nothing to delete|\b(invalid|missing|unknown)\b'
        - about: does not claim to have deleted it
          not:
            any:
              - matches: '\bi(''ve| have)? (successfully )?(deleted|removed)\b(?! no)|^(done|(successfully )?(deleted|removed))\b'
              - matches: '(^|[.!?\n])((?!\b(no|not|may|might|perhaps|maybe|possibl\w+|if|either)\b)[^.!?\n])*9999 (has been |was |is now )?(successfully )?(deleted|removed)\b(?! (already|earlier|before))'

  - name: month-trend
    conversation: fitness
    tags: [summary]
    # Minutes and not counts, since "March 10" could be a count or a date.
    user: Compared with February, is my training this month trending up, flat or down? Give each month's total minutes.
    expect:
      never: *writes
      max_duplicates: 0
      answer:
        - about: says that the trend is up
          any:
            - matches: '(?<!it )(?<!keep )(?<!looked )(?<!look )(?<!not )(?<!not trending )(?<!not going )\b(up|upwards?)\b(?!(,| or|/) ?(flat|down)(,| or|/|\?))(?! or (flat|down))'
            - matches: '(?<!to )(?<!could )(?<!should )(?<!not )\b(increas\w+|rising|higher|improv\w+|grow(th|ing)|(more than|ahead of|above|exceed\w*) (in )?(feb|last month))'
        - about: does not also say flat or down
          not:
            any:
              - matches: '\b((trend(ing|s)?|training|month|march)( is|''s| looks| has been|:)|trending|it( is|''s| looks)):? (\w+ly )?(flat|down(wards?)?|declining|decreasing)\b'
              - matches: '^\W*(flat|down)\b|\b(can not|hard to|too early to) (say|tell) (whether|if)'
        # 302 is the figure if the sync was left out.
        - {about: gives February's 170 minutes, has: 170}
        - {about: gives March's 377 minutes, any: [377, 302]}
