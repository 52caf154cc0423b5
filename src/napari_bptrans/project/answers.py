"""The one statement of which answer is in force for a frame."""

from napari_bptrans.project.records import TO_CORRECT, State

_IS_REVIEWED = f"reviews.state > {State.PREDICTED:d}"

# A table to select from. A review hides the prediction, and never replaces it.
# ``kept_mask`` is the prediction without the lesions that a person has rejected.
ANSWERS = f"""(
    SELECT
        frames.source, frames.frame, stamp,
        iif({_IS_REVIEWED}, reviews.state, model_origin NOT NULL) AS state,
        iif({_IS_REVIEWED}, reviews.origin, coalesce(model_origin, '')) AS origin,
        iif({_IS_REVIEWED}, reviews.mask, coalesce(kept_mask, model_mask)) AS mask,
        iif(
            {_IS_REVIEWED},
            reviews.polyp AND reviews.state != {State.UNUSABLE:d},
            coalesce(kept_polyp, model_polyp, 0)
        ) AS polyp,
        coalesce(model_polyp, 0) AS detected,
        reviews.origin IS '{TO_CORRECT}' AS to_correct,
        coalesce(confidence, 0) AS confidence,
        coalesce(expected_error, 0) AS expected_error,
        coalesce(sharpness, 0) AS sharpness,
        review, model_origin, model_mask, descriptor, logit_map, guides
    FROM frames LEFT JOIN reviews ON reviews.id = frames.review
)"""
