"""Signing in to Amazon MSK with IAM."""

import os
import re
from dataclasses import dataclass

from relake.model.errors import Refused, UsageError

BROKER_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def region_of(brokers: str) -> str:
    if found := BROKER_HOST.search(brokers):
        return found[1]
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    raise UsageError("MSK IAM needs a region, and the brokers' names give none. Set AWS_REGION.")


@dataclass(frozen=True)
class MskToken:
    """librdkafka's token callback. Each process signs with the credentials that it has itself."""

    region: str
    profile: str | None = None
    role: str | None = None
    session: str | None = None

    def __post_init__(self) -> None:
        if self.profile and self.role:
            raise UsageError(
                "Give `awsProfileName` or `awsRoleArn`, and set the other in the profile."
            )

    def __call__(self, _config: str | None = None) -> tuple[str, float]:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer
        except ImportError:
            raise UsageError("MSK IAM needs an extra: `pip install 'relake[msk]'`.") from None
        try:
            if self.role:
                signed = signer.generate_auth_token_from_role_arn(
                    self.region, self.role, self.session or "relake"
                )
            elif self.profile:
                signed = signer.generate_auth_token_from_profile(self.region, self.profile)
            else:
                signed = signer.generate_auth_token(self.region)
        except Exception as error:  # with no credentials, the signer fails in several ways
            raise Refused(
                f"No MSK IAM token could be signed ({type(error).__name__}). Check your AWS"
                " credentials with `aws sts get-caller-identity`."
            ) from None
        token, expiry_millis = signed
        return token, expiry_millis / 1000
