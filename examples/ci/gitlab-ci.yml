# Add to .gitlab-ci.yml. Set PAWL_URL and PAWL_API_TOKEN (masked) as CI/CD variables, and PAWL_IMAGE to an image built
# from pawl's Dockerfile. The turn runs on pawl's workers, so this job needs no sandbox, checkout or model key.
# The workers install the dependencies and open the merge request. Add this to their configuration:
#
#   [forges.gitlab]
#   kind = "gitlab"
#   url = "https://gitlab.example.com"
#   token_env = "GITLAB_TOKEN"
#
#   [environments.npm]
#   setup = "npm ci --no-audit --no-fund"
#   setup_hosts = ["registry.npmjs.org"]
#   cache_key = ["package.json", "package-lock.json"]
#   check = "npm test"
fix-build:
  stage: .post
  image:
    name: $PAWL_IMAGE
    entrypoint: ['']
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: on_failure
  variables:
    GIT_STRATEGY: none
  script:
    # A retried job has the same id, and so joins the turn and opens no second merge request.
    - id="gitlab-$CI_PROJECT_ID-$CI_PIPELINE_ID-$CI_JOB_NAME_SLUG"
    - code=0
    - >-
      pawl run --id "$id" --repo "$CI_PROJECT_URL.git" --ref "$CI_COMMIT_SHA"
      --environment npm --timeout 20m --wait-for-provider 15m --pr --base "$CI_COMMIT_BRANCH"
      'npm test fails. Find the cause and fix it. Do not weaken or remove a test.' || code=$?
    # Exit 2 means that no turn was started.
    - if [ "$code" = 2 ]; then exit 2; fi
    - pawl show --html "$id" > report.html
    - pawl diff "$id" > changes.patch
    - exit "$code"
  artifacts:
    when: always
    paths: [report.html, changes.patch]
