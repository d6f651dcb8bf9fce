"""The workshop's eight lessons."""

from cfsim_core.lessons.computing import ComputingLesson
from cfsim_core.lessons.estimand import EstimandLesson
from cfsim_core.lessons.few_treated import FewTreatedLesson
from cfsim_core.lessons.intervals import IntervalsLesson
from cfsim_core.lessons.lesson import Lesson
from cfsim_core.lessons.overfitting import OverfittingLesson
from cfsim_core.lessons.publishing import PublishingLesson
from cfsim_core.lessons.rotation import RotationLesson
from cfsim_core.lessons.sample_size import SampleSizeLesson

LESSONS: dict[int, Lesson] = {
    lesson.number: lesson()
    for lesson in (
        EstimandLesson,
        OverfittingLesson,
        RotationLesson,
        SampleSizeLesson,
        FewTreatedLesson,
        IntervalsLesson,
        ComputingLesson,
        PublishingLesson,
    )
}
PRECOMPUTED_STUDIES = {
    precomputed.name: precomputed for lesson in LESSONS.values() for precomputed in lesson.precomputed_studies
}
