"""A rule that keeps work from passing for a child, to which no policy applies."""

from collections.abc import Iterator

from raykueue.k8s.objects import controller_of
from raykueue.rules.review import Finding, Review, Rule
from raykueue.rules.work.owners import gains_an_owner, has_forged_owner, hides_behind_other_work


def validate(review: Review) -> Iterator[Finding]:
    facts = review.facts
    if not (review.user and gains_an_owner(review) and facts.state.hierarchy.has_policies):
        return
    policies = map(facts.policy_of, facts.local_queues(review.namespace).cluster_queues.values())
    if not any(policy and policy.binds_work for policy in policies):
        return
    if has_forged_owner(review) or hides_behind_other_work(review):
        owner = controller_of(review.obj)
        message = (
            f"{owner.get('kind')} {owner.get('name')} did not make this, and as its child it would "
            "run outside its queue's policy; remove this owner"
        )
        yield Finding("error", ("metadata", "ownerReferences"), message)


RULE = Rule("true-owner", ("RayJob", "RayCluster", "RayService"), validate)
