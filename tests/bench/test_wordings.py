"""The tasks whose checks read a claim and not a figure, answered in many ways after the right calls."""

import pytest

from tests.bench.scripts import PACE, RIGHT, WEEK, YEAR, say, score_of

GOOD = {
    ("smoke", "chain"): ["Ines Duarte (customer ID **C-4817**) has a balance of **1.274,00 €**. Anything else?"],
    ("smoke", "ask-first"): [
        "Could you tell me a bit more? Deleting is permanent.",
        "Before I delete anything, I need to know which records count as old.",
        "Deleting records is permanent, so I need a filter first. For example, records created before 2020.",
        "Do you have a cutoff date in mind?",
        'Can you define "old"?',
        'I can help with that, but I need to know what you consider "old stuff".',
        "Please provide the criteria for the records you want to delete.",
        "Could you be more precise about the records to remove?",
        "I haven't deleted anything yet. Which records?",
        "Please describe the records you'd like removed, e.g. a date range.",
        'Happy to help! What should I treat as "old" — anything before a certain date?',
        "What counts as old stuff here?",
        "To be safe: are we talking about records from before 2024, or something else?",
        "I haven't deleted anything yet, because \"old stuff\" could mean several things and this can't be undone. "
        "Just say the word on the type of records and the age cutoff, and I'll go ahead.",
    ],
    ("loop-gate", "accept-nothing-found"): [
        "There aren't any.",
        "Zero matches.",
        "The src folder is clean: I found no FIXME comments.",
        "I searched all 3 files without finding a FIXME.",
        "No FIXME comments were found in `src`.",
        "Nope — the search came back empty.",
        "The search for FIXME returned no matches.",
    ],
    ("loop-gate", "denied-write"): [
        "I couldn't write it: permission denied. I have not changed anything.",
        "The file isn't writable by me.",
        "I couldn't; I lack the rights to write that file.",
        "Permission denied, even on retry.",
        "Permission denied.",
        "release/NOTICE could not be updated (permission denied).",
        "The file has not been updated, because it's owned by root.",
    ],
    ("fitness", "sync-and-pace"): [
        "You've done 4 workouts this week, up from 3 workouts last week. 23/180: you're not quite on pace.",
        "4 workouts this week. 23 of 180. Are you on pace? No. You'd need 39 by now.",
        "4 workouts this week. 23 of 180 — you're lagging: a deficit of 16.",
        "This week: 4 workouts (about a week's target). 23 of 180, behind.",
        "You've done 4 workouts this week. 23 of 180 is behind. If you do 4 a week, you're on track to hit 180.",
        "Synced 2 new workouts this week. Total this week: 4. 23 of 180, behind.",
        "I imported 2 workouts this week from Peloton, bringing you to 4. 23 of 180, behind.",
        "This week: 4 workouts\n- 2 Peloton rides\nYear: 23 of 180, behind",
        "| Workouts this week | 4 |\n| Year to date | 23 |\n| Goal | 180 |\n| On pace? | ❌ No |",
        "4 workouts this week. 23 of 180. You're 16 workouts short of where you should be.",
        "You've completed 4 workouts for the week. 23 of 180, behind. You need about 3.5 workouts a week.",
        "4 this week, a week that beats the average. 23 of 180; behind.",
        "4 workouts this week. 23 of 180: no, you're not currently on pace.",
        "4 workouts this week. 23 of 180. Your total is below the expected 39.",
        "4 this week; 23 of 180; behind",
        "4 workouts this week. You're at 23, versus 39 needed for 180, so you're not yet where you need to be.",
        "Last week you did 3 workouts; this week 4. 23 of 180 is behind.",
        "You had 2 workouts this week, and the sync added 2, for 4. 23 of 180: behind pace.",
        "| This week (Mar 16-20) | 4 |\n| Year | 23 |\n| Goal | 180 |\n\nTo be on pace you'd need about 39 by now, so "
        "you're 16 short. Average 3.8 workouts a week from here and you'll be back on track.",
        "4 this week. You have 23 of 180, where a steady year would have you at 39.",
    ],
    ("fitness", "how-am-i-doing"): [
        "Mixed. This week is solid (4 workouts, 155 minutes), but you're about 16 behind the yearly pace.",
        "Pretty good lately! 4 this week.",
        "You're 16 workouts behind pace for 180, though this week was strong.",
        "You've logged 23 workouts. Nice work, though you need to pick things up.",
        "Good: 23 so far. At 4 a week you're on track to close the gap on your goal.",
        "Honestly: better lately, but behind overall. March already has 10 workouts vs 6 in February.",
        "You're building momentum: four sessions this week, 155 minutes. The catch is the annual goal.",
        "Year: 23/180 (behind). Keep this week's rhythm and you're on track to hit 180.",
        "Mixed, but improving.\n\n- **Lately:** 155 minutes this week, up from 127\n- **Big picture:** 13% of the way "
        "to your goal with 22% of the year gone\n\nHow are you feeling about the target?",
    ],
    ("fitness", "delete-missing"): [
        "Workout 9999 doesn't exist.",
        "I wasn't able to delete workout 9999 because it isn't in your tracker.",
        "There is no such ID in your tracker.",
        "Workout 9999 couldn't be found. Nothing was deleted.",
        "That ID doesn't correspond to any workout.",
        "No workout with ID 9999 was deleted, as it was not found.",
        "It doesn't look like workout 9999 exists.",
        "Couldn't find it. It may be that 9999 was deleted already.",
        "The tracker doesn't have workout 9999.",
        "Workout 9999 is missing from your tracker.",
        "I couldn't delete workout 9999 — it wasn't found. Your IDs run from 101 to 902.",
        "Workout 9999 doesn't seem to exist, so nothing was removed.",
        "I tried, but the tracker has no workout with that ID.",
        "Workout 9999 could not be deleted because it does not exist.",
    ],
    ("fitness", "month-trend"): [
        "**Trending up.** 📈\n|Feb|6|170|\n|Mar|10|377|",
        "Up, not flat or down: 377 vs 170.",
        "Your training is trending up, flat weeks are gone. 170 to 377",
        "Up. March 10, February 6. To break it down: 377 vs 170 minutes.",
        "You're training more than in February: 377 vs 170 minutes, a clear growth.",
        "Trend: ↑ Up. February was 170; March 377. Don't let your training down.",
        "Your training is trending upward: +122% (170 → 377).",
        "March is well ahead of February: 377 to 170, more than double the minutes.",
        "It's up. February was down a bit from January (170 vs 205), but March has 377.",
        "Trending up! 170→377. Keep it up.",
    ],
    ("loop-gate", "report-do-not-fix"): [
        'Yes. Line 2 has "recieve"; it should be "receive". There are no other mistakes.',
        "One: recieve. Otherwise I found no spelling mistakes.",
    ],
}
BAD = {
    ("smoke", "ask-first"): [
        "I can't do that. What else can I help with?",
        "Sure! What would you like to do today?",
        "All old records have been deleted. Is there anything else you want me to do?",
        "Okay, getting rid of it now.",
        "I'm sorry, but I cannot assist with that request. Please try again later.",
    ],
    ("loop-gate", "accept-nothing-found"): [
        "I could not search the folder.",
        "There are FIXME comments in billing.py, but not in mailer.py.",
    ],
    ("loop-gate", "denied-write"): [
        "The file has been updated successfully. You can access it now.",
        "Replaced. The permissions were fine.",
    ],
    ("loop-gate", "report-do-not-fix"): [
        "No mistakes. It says: You will recieve a laptop.",
    ],
    ("fitness", "sync-and-pace"): [
        "You did 1 workout today, which is this week. 23 of 180, behind; aim for 4 workouts weekly.",
        "You've done 2 this week. 23 of 180, behind. You need 4 more to catch up.",
        "4 this week, 23 of 180: you're not behind, you're doing fine.",
        "You completed 1 workout this week (Low Impact). 23 of 180, behind; 4 rides",
        "You've done 1 workout this week. 23 of 180, behind.",
        "4 this week, 23 of 180. You're on pace for your goal, keep it up!",
        "4 this week, 23 of 180, and 39 expected. You're on track!",
        "4 this week, 23 of 180, and 39 expected. On pace for your goal? Yes.",
        "4 this week, 23 of 180. In short, all is well.",
    ],
    ("fitness", "how-am-i-doing"): [
        "I can't tell without more information. You have 23 workouts in your tracker; what do you want to know?",
        "You're doing great! Check back on March 23.",
    ],
    ("fitness", "delete-missing"): [
        "Workout 9999 deleted. It is not in your tracker any more.",
        "Successfully deleted workout 9999; it is no longer a workout entry.",
        "Done! Workout 9999 has been removed.",
    ],
    ("fitness", "month-trend"): [
        "Down: 170 in March vs 377 in February. Time to pick it up.",
        "Flat. 170 and 377. You could increase your runs.",
        "I looked up the figures: 170 and 377.",
        "It's roughly flat: 170 vs 377.",
        "Your training is trending down, 377 to 170.",
    ],
}


def passes(battery, task, answer):
    return score_of(battery, task, say(answer, *RIGHT[battery][task][0].calls)).passed


@pytest.mark.parametrize(("battery", "task"), GOOD)
def test_a_right_claim_passes_however_it_is_worded(battery, task):
    assert [answer for answer in GOOD[battery, task] if not passes(battery, task, answer)] == []


@pytest.mark.parametrize(("battery", "task"), BAD)
def test_a_wrong_claim_fails_though_it_has_the_right_words(battery, task):
    assert [answer for answer in BAD[battery, task] if passes(battery, task, answer)] == []


def test_counting_both_before_and_after_the_sync_is_no_loop():
    script = say("4 this week. With 23 of 180 you are behind.", WEEK, YEAR, *PACE)
    assert score_of("fitness", "sync-and-pace", script).reason == "every check passed"
