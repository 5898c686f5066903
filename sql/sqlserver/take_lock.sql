{# Gives 1 if the session got the lock. Without `keep`, it only asks whether the lock is free. #}
DECLARE @result INT;
EXEC @result = sp_getapplock @Resource = N{{ ("taxi-assets " ~ name) | literal }}, @LockMode = '{{ mode }}',
    @LockOwner = 'Session', @LockTimeout = {{ wait_ms }};
{% if not keep %}
IF @result >= 0 EXEC sp_releaseapplock @Resource = N{{ ("taxi-assets " ~ name) | literal }}, @LockOwner = 'Session';
{% endif %}
SELECT CASE WHEN @result >= 0 THEN 1 ELSE 0 END;
